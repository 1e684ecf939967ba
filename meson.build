project('tilery', 'c', version: '0.1.0', meson_version: '>=1.3',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2', 'python.allow_limited_api=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_POSIX_C_SOURCE=200809L',
  # Results must not depend on which multiplies and adds the C compiler chooses to fuse.
  '-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math',
  # Tiles are raw bytes that one op writes as one type and the next reads as another.
  '-fno-strict-aliasing',
  cc.get_supported_arguments('-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wno-missing-field-initializers',
                             '-fno-semantic-interposition'),
  language: 'c')

root = include_directories('.')
core_deps = [dependency('sleef', include_type: 'system'), dependency('openmp'), dependency('threads'), cc.find_library('m')]

# Each folder adds its files. isa_sources are compiled once for each instruction set, with TLY_ISA naming it.
core_sources = []
isa_sources = []
plugin_sources = []
subdir('platform')
subdir('compiler/ir')
subdir('compiler/frontend')
subdir('compiler/passes')
subdir('launch')
subdir('compiler/gpu')
subdir('backends')
subdir('interp')
subdir('runtime')
subdir('conformance')
subdir('api')

isas = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c', '-mbmi2', '-mprfchw']
  if host_machine.system() == 'windows' and cc.get_id() == 'gcc'
    avx2 += '-Wa,-muse-unaligned-vector-move' # GCC does not align the stack for wide vectors there
  endif
  isas += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512vl', '-mavx512bw', '-mavx512dq', '-mprefer-vector-width=512'],
  }
endif
isa_libraries = []
foreach isa, flags : isas
  isa_libraries += static_library('isa_' + isa, isa_sources, c_args: flags + ['-DTLY_ISA=' + isa],
    include_directories: root, dependencies: core_deps, pic: true)
endforeach

if get_option('python')
  python = import('python').find_installation(pure: false)
  core_install = {'install': true, 'install_dir': python.get_install_dir() / 'tilery'}
else
  core_install = {'install': true}
endif
core_link_args = cc.get_supported_link_arguments(
  host_machine.system() == 'windows' ? '-Wl,--export-all-symbols' : '-Wl,-Bsymbolic')
core = shared_library('tilery', core_sources, link_whole: isa_libraries, include_directories: root,
  # Tiles' headers are written a field at a time; reading them back as vectors stalls the processor.
  c_args: cc.get_supported_arguments('-fno-tree-slp-vectorize'),
  dependencies: core_deps, link_args: core_link_args, kwargs: core_install)

# Meson's own LLVM and MLIR dependencies need a C++ compiler, so llvm-config is asked directly.
llvm_config = find_program('llvm-config-22', 'llvm-config', version: ['>=22', '<23'], required: get_option('gpu'))
has_gpu = llvm_config.found()
if has_gpu
  llvm_dirs = {}
  foreach dir : ['includedir', 'libdir', 'bindir']
    llvm_dirs += {dir: run_command(llvm_config, '--' + dir, check: true).stdout().strip()}
  endforeach
  fs = import('fs')
  has_gpu = get_option('gpu').require(
    fs.exists(llvm_dirs['libdir'] / 'libMLIRCAPIIR.a') and fs.exists(llvm_dirs['bindir'] / 'ld.lld'),
    error_message: 'the GPU plug-in needs MLIR and lld beside LLVM 22').allowed()
  llvm_is_static = get_option('llvm_link') == 'static'
  llvm_needs = []
  foreach name : llvm_is_static ? ['stdc++', 'z', 'zstd'] : ['stdc++']
    llvm_needs += cc.find_library(name, required: get_option('gpu'))
    has_gpu = has_gpu and llvm_needs[-1].found()
  endforeach
endif
if has_gpu
  if llvm_is_static
    # lld takes what it needs from the archives, in any order.
    llvm_libraries = run_command('sh', '-c', 'ls "$0"/libMLIR*.a "$0"/libLLVM*.a', llvm_dirs['libdir'],
      check: true).stdout().strip().split('\n') + ['-Wl,--icf=all', '-Wl,--strip-all']
  else
    llvm_libraries = ['-L' + llvm_dirs['libdir'], '-Wl,-rpath,' + llvm_dirs['libdir'], '-lMLIR', '-lLLVM']
    foreach part : ['IR', 'LLVM', 'SCF', 'Conversion', 'Target', 'RegisterEverything']
      llvm_libraries += '-lMLIRCAPI' + part
    endforeach
  endif
  llvm = declare_dependency(compile_args: ['-isystem', llvm_dirs['includedir']],
    link_args: ['-B' + llvm_dirs['bindir'], '-fuse-ld=lld', '-Wl,--gc-sections', llvm_libraries],
    dependencies: [llvm_needs, dependency('openmp'), dependency('threads'), cc.find_library('m')])
  plugin = shared_library('tilery_gpu', plugin_sources, include_directories: root, dependencies: llvm,
    link_with: core, link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'backends/plugin.map',
    link_depends: 'backends/plugin.map', install_rpath: '$ORIGIN', kwargs: core_install)
endif
summary('GPU plug-in', has_gpu, bool_yn: true)
subdir('include')

if get_option('python')
  subdir('python')
endif
if get_option('tests')
  subdir('tests/c')
  subdir('tools')
endif
