subdir('bounds')
subdir('generate')
