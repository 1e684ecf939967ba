subdir('cuda/codegen')
subdir('cuda/driver')
subdir('cuda/matrix')
subdir('sim')
