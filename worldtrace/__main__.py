from worldtrace.cli import main

main()
