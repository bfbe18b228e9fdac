"""The inventory database: schema, migrations, association, reviews and exporters."""
