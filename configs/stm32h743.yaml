name: STM32H743
runtime: tflm
cpu: {arch: armv7e-m, core: cortex-m7, cores: 1}
alignment: 16
memory:  # fastest first
  - {name: dtcm, size: 128 KiB}
  - {name: axi, size: 512 KiB}
  - {name: sram1, size: 128 KiB}
  - {name: sram2, size: 128 KiB}
  - {name: sram3, size: 32 KiB}
  - {name: sram4, size: 64 KiB}
flash: 2 MiB
