subdir('lanes')
subdir('mlir')
