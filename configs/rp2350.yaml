name: Raspberry Pi Pico 2 (RP2350)
runtime: tflm
cpu: {arch: armv8-m.main, core: cortex-m33, cores: 2}
alignment: 16
memory:  # fastest first
  - {name: sram, size: 512 KiB}
  - {name: scratch_x, size: 4 KiB}
  - {name: scratch_y, size: 4 KiB}
flash: 4 MiB
