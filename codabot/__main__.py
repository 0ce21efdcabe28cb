from codabot.cli.main import main

main()
