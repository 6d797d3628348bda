from activemem_cli.main import main

main()
