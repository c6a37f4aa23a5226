export OLD=old NEW=new CASES=60
