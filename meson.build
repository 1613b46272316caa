project(
  'fastreg', 'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

# Double-double arithmetic needs each operation rounded as written.
add_project_arguments('-ffp-contract=off', '-fno-math-errno', '-fopenmp-simd', language: 'c')
add_project_arguments(
  '-Xboundscheck=False', '-Xwraparound=False', '-Xinitializedcheck=False', '-Xcdivision=True',
  '-I' + meson.project_source_root(),
  language: 'cython',
)

subdir('fastreg/kernels')

install_subdir(
  'fastreg',
  install_dir: py.get_install_dir(),
  exclude_directories: unshipped_folders,
  exclude_files: unshipped_files,
)
