prompts:
  - "{{number}} + 7 ="
providers:
  - { id: "file://stub.cjs", label: old }
  - { id: "file://stub.cjs", label: new }
tests: file://tests.cjs
sharing: false
