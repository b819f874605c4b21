from maskshed.cli import main

main()
