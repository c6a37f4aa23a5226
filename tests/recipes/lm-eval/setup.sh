export OLD=lab/old NEW=lab/new BACKEND=stub TASKS=sums,by_size,last_word,prose,phrases
export HF_HUB_OFFLINE=1 HF_DATASETS_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1
lm_eval() { python stub.py "$@"; }
