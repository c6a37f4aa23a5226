// promptfoo reports that its telemetry is off, so its requests are stopped here.
globalThis.fetch = () => Promise.reject(new Error("the recipes run offline"));
