export OLD=lab/old NEW=lab/new CASES=40
export DEEPEVAL_TELEMETRY_OPT_OUT=1 DEEPEVAL_UPDATE_WARNING_OPT_IN=0 ERROR_REPORTING=0 COLUMNS=200 PYTHONPATH=evals
# headline.py reads what each run prints.
deepeval() { command deepeval "$@" > "${MODEL#*/}.txt"; }
