from sdtool.cli.main import main

main()
