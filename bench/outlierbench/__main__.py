from outlierbench.cli import main

main()
