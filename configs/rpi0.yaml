name: Raspberry Pi Zero W
cpu: {arch: armv6l, core: arm1176, cores: 1, features: []}
cache: {line: 32, l1d: 16 KiB}
alignment: 16
memory:
  - {name: dram, size: 512 MiB}
