"""The local Airflow of `headrace airflow`. It runs Airflow's commands, and never imports it."""
