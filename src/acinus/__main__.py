from acinus.cli.app import main

main()
