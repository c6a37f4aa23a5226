// A grader that is down.
module.exports = class Judge {
  id() {
    return "stub:judge";
  }

  async callApi() {
    return { error: "503" };
  }
};
