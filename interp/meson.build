subdir('libdevice')
subdir('ptx')
