project(
  'fastreg', 'c', 'cython',
  version: run_command(
    find_program('python3'), '-c',
    'import sys; print(open(sys.argv[1], encoding="utf-8").read())', files('fastreg/__init__.py'),
    check: true,
  ).stdout().split('__version__ = "')[1].split('"')[0],
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if host_machine.system() == 'windows'
  # MSVC has no vector types, and GCC there misaligns the stack for AVX.
  assert(cc.get_id() == 'clang', 'On Windows, fastreg needs Clang: install LLVM and set CC=clang.')
  add_project_arguments('-D_USE_MATH_DEFINES', language: 'c')
  # For __builtin_cpu_supports.
  add_project_link_arguments('--rtlib=compiler-rt', language: 'c')
endif

# Double-double arithmetic needs each operation rounded as written.
add_project_arguments('-ffp-contract=off', '-fno-math-errno', '-fopenmp-simd', language: 'c')

checked = get_option('sanitize') ? 'True' : 'False'
add_project_arguments(
  '-Xboundscheck=' + checked, '-Xwraparound=False', '-Xinitializedcheck=' + checked,
  '-Xcdivision=True', '-I' + meson.project_source_root(),
  language: 'cython',
)
if get_option('sanitize')
  sanitizers = ['-fsanitize=address,undefined,float-cast-overflow', '-fno-sanitize-recover=all']
  add_project_arguments(sanitizers, '-g1', language: 'c')
  add_project_link_arguments(sanitizers, language: 'c')
endif

subdir('fastreg/kernels')

# Meson cannot match names by pattern.
not_python = run_command(
  py, '-c',
  '''import pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.*"):
    if path.suffix not in (".py", ".pyi", ".typed"):
        print(path.relative_to(sys.argv[1]).as_posix())''',
  meson.project_source_root() / 'fastreg',
  check: true,
).stdout().split()
install_subdir('fastreg', install_dir: py.get_install_dir(), exclude_files: not_python)
