name: Raspberry Pi 4 Model B
cpu: {arch: aarch64, core: cortex-a72, cores: 4, features: [neon]}
cache: {line: 64, l1d: 32 KiB, l2: 1 MiB}
alignment: 16
memory:
  - {name: dram, size: 1 GiB}  # the smallest board; others have up to 8 GiB
