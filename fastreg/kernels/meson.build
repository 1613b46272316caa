# Each instruction set: [doubles in a vector, vector registers, compiler flags]
if host_machine.cpu_family() == 'x86_64'
  instruction_sets = [
    [2, 16, []],
    [4, 16, ['-mavx2', '-mfma']],
    [8, 32, ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma']],
  ]
else
  instruction_sets = [[2, 32, []]]
endif

# The modules in this folder serve every model.
folders = {
  '': [
    'dispatch',
    'table',
    'packer',
    'accumulator',
    'householder',
    'products',
    'sums',
    'cholesky',
    'folds',
    'turns',
  ],
}
# A subfolder serves one family of models. Its meson.build sets `modules`.
foreach family : [
  'linear', 'lasso', 'selection', 'subsets', 'losses', 'sgd', 'optimize', 'glm', 'networks',
  'basis', 'splines', 'local',
]
  subdir(family)
  folders += {family: modules}
endforeach

# One copy of Cython's code for memoryviews, which is most of a small module's build time and size.
py.extension_module(
  '_cython_support',
  custom_target(
    output: '_cython_support.c',
    command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared=@OUTPUT@'],
  ),
  install: true,
  subdir: 'fastreg/kernels',
)

fs = import('fs')
maths = cc.find_library('m', required: false)
foreach folder, modules : folders
  includes = [include_directories('simd')]
  loops = []
  if fs.exists(folder / 'simd/loops.c')
    includes += include_directories(folder / 'simd')
    foreach set : instruction_sets
      loops += static_library(
        '@0@loops_@1@'.format(folder, set[0]), folder / 'simd/loops.c',
        c_args: set[2] + ['-DFR_LANES=@0@'.format(set[0]), '-DFR_REGISTERS=@0@'.format(set[1])],
        include_directories: includes,
        gnu_symbol_visibility: 'hidden',
      )
    endforeach
  endif
  foreach name : modules
    py.extension_module(
      name, folder / name + '.pyx',
      cython_args: '--shared=fastreg.kernels._cython_support',
      # Sanitized, they take twice as long to compile at -O1.
      c_args: get_option('sanitize') ? ['-Og'] : [],
      link_with: loops,
      include_directories: includes,
      dependencies: maths,
      install: true,
      subdir: 'fastreg/kernels' / folder,
    )
  endforeach
endforeach
