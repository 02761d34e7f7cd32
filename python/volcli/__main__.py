from volcli.cli.app import main

main()
