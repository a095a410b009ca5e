from raygleason.cli import main

main()
