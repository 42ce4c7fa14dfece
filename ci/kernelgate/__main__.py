from kernelgate.cli import main

main()
