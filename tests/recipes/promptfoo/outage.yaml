prompts:
  - "{{number}} + 7 ="
providers:
  - { id: "file://stub.cjs", label: old }
  - { id: "file://stub.cjs", label: new }
tests: file://tests.cjs
defaultTest:
  assert:
    - { type: llm-rubric, value: It is a number., provider: "file://judge.cjs" }
sharing: false
