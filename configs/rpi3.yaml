name: Raspberry Pi 3 Model B+
cpu: {arch: aarch64, core: cortex-a53, cores: 4, features: [neon]}
cache: {line: 64, l1d: 32 KiB, l2: 512 KiB}
alignment: 16
memory:
  - {name: dram, size: 1 GiB}
