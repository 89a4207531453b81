"""The kernel's and the server's end of the JupyterLab extension."""
