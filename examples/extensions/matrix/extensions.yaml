# Flash-Attention and Transformer Engine's binding, compiled against the official torch wheel.
# They need nvcc 13.0, and no GPU to build.
version: 1

runners:
  x86-cpu: {arch: x86_64, isolation: host}

stacks:
  attention:
    runner: x86-cpu
    python: "3.11"
    cuda: "13.0"
    gpu-archs: ["8.0"]
    packages:
      torch: {version: "2.14.1", prebuilt: true}
      flash-attn:
        version: "2.8.3.post2"
        flags:
          FLASHATTENTION_DISABLE_ALIBI: true
          FLASHATTENTION_DISABLE_DROPOUT: true
          FLASHATTENTION_DISABLE_LOCAL: true
          FLASHATTENTION_DISABLE_SOFTCAP: true
          FLASHATTENTION_DISABLE_UNEVEN_K: true

  engine:
    runner: x86-cpu
    python: "3.11"
    cuda: "13.0"
    gpu-archs: ["8.0"]
    packages:
      torch: {version: "2.14.1", prebuilt: true}
      transformer-engine-torch: "2.12.0"  # Later cores need a newer cuBLAS than this torch has.
