from mtlhate.cli.main import main

main()
