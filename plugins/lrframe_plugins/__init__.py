"""The built-in plugins. They use only public names, and register like any others."""
