name: Raspberry Pi 5
cpu: {arch: aarch64, core: cortex-a76, cores: 4, features: [neon, dotprod, fp16]}
cache: {line: 64, l1d: 64 KiB, l2: 512 KiB, l3: 2 MiB}
alignment: 16
memory:
  - {name: dram, size: 2 GiB}  # other boards have more
