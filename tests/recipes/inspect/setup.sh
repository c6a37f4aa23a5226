export OLD=mockllm/old NEW=mockllm/new INSPECT_DISPLAY=none
