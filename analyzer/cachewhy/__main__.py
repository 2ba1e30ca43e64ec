from cachewhy.cli import main

main()
