store: store
index: {url: index, public-url: "https://wheels.example.com"}
cache: none
bench: {pairs: 6}
runners:
  box: {arch: x86_64, isolation: host}
stacks:
  app: {runner: box, python: "3.11", cuda: none, packages: {sample: "1.0"}}
recipes:
  sample:
    source: {path: sample}
    build: cp sample.txt "$CIGEN_PREFIX/sample.py"
    test: python -c "import sample"
    bench: >-
      python -c "import json, sample; print(json.dumps({'metrics': [{'name': 'value', 'value': sample.VALUE}]}))"
      > "$CIGEN_BENCH_OUTPUT"
