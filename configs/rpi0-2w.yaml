name: Raspberry Pi Zero 2 W
cpu: {arch: aarch64, core: cortex-a53, cores: 4, features: [neon]}
cache: {line: 64, l1d: 32 KiB, l2: 512 KiB}
alignment: 16
memory:
  - {name: dram, size: 512 MiB}
