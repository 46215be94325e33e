- id: cigen-render
  name: cigen's generated files are up to date
  entry: cigen render --check
  language: python
  pass_filenames: false
  always_run: true # The output also depends on the lock, on .gitmodules and on cigen itself.
