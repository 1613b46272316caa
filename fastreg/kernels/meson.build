# name: [doubles in a vector, vector registers, compiler flags]
if host_machine.cpu_family() == 'x86_64'
  variants = {
    'baseline': [2, 16, []],
    'avx2': [4, 16, ['-mavx2', '-mfma']],
    'avx512': [8, 32, ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma']],
  }
else
  variants = {'baseline': [2, 32, []]}
endif

variant_libraries = []
foreach name, variant : variants
  variant_libraries += static_library(
    name, 'simd/variant.c',
    c_args: variant[2] + [
      '-DFR_VARIANT=' + name,
      '-DFR_LANES=@0@'.format(variant[0]),
      '-DFR_REGISTERS=@0@'.format(variant[1]),
    ],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

modules = [
  'dispatch',
  'table',
  'packer',
  'accumulator',
  'householder',
  'products',
  'sums',
  'cholesky',
  'folds',
  'small',
]

kernel_sources = []
foreach name : modules
  is_dispatch = name == 'dispatch'
  py.extension_module(
    name,
    [name + '.pyx'] + (is_dispatch ? ['simd/dispatch.c'] : []),
    link_with: is_dispatch ? variant_libraries : [],
    include_directories: 'simd',
    dependencies: cc.find_library('m', required: false),
    install: true,
    subdir: 'fastreg/kernels',
  )
  kernel_sources += 'kernels' / name + '.pyx'
endforeach
