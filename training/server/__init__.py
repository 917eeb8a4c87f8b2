"""`headrace serve`: an HTTP server for exported models. It needs no Beam, Keras or Airflow."""
