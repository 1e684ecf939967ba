frontend_python_sources = []
