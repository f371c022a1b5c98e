from esrjax.cli import main

main()
