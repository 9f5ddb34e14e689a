from lrframe.cli import main

main()
