"""From tracked signs and a route to places on the map."""
