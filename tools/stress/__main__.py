from tools.stress.runner import main

main()
