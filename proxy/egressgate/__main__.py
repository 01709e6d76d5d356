from egressgate.cli.main import main

main(prog_name="egressgate")
