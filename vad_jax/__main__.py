from vad_jax.cli.main import main

main()
