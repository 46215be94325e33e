# Two environments of public packages, of which the newer prepares a data set more slowly. To find out why:
#   cigen bisect data-old-here-cpu-py311 data-new-here-cpu-py311
version: 1

runners:
  here: {arch: x86_64, isolation: host}

x-common: &common
  runner: here
  python: "3.11"
  cuda: none
  benchmarks: {prepare: python prepare.py}

stacks:
  data-old:
    <<: *common
    packages: {transformers: "4.49.0"}
    requirements: [attrs==23.1.0, jsonschema==4.17.3, numpy==1.26.4, orjson==3.9.15, pyyaml==6.0.1, regex==2023.12.25]
  data-new:
    <<: *common
    packages: {transformers: "4.57.1"}
    requirements: [attrs==25.3.0, jsonschema==4.23.0, numpy==2.2.6, orjson==3.10.18, pyyaml==6.0.2, regex==2024.11.6]
