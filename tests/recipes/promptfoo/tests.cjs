module.exports = () =>
  Array.from({ length: 60 }, (_, number) => ({
    description: `sum ${number}`,
    vars: { number },
    assert: [{ type: "equals", value: String(number + 7) }],
  }));
