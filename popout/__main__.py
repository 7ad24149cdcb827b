from popout.cli.app import main

main()
