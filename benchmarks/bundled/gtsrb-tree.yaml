# The bundled model's groups: those that `signtree hierarchy` finds, named.
# The red rings are divided further, by meaning.
groups:
  - name: red-ringed sign
    classes: [15, 16]
    groups:
      - name: speed limit
        classes: [0, 1, 2, 3, 4, 5, 7, 8]
      - name: overtaking ban
        classes: [9, 10]
  - name: end of a restriction
    classes: [6, 32, 41, 42]
  - name: warning triangle
    classes: [11, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31]
  - name: blue direction sign
    classes: [33, 34, 35, 36, 37, 38, 39, 40]
  - name: stop or no entry
    classes: [14, 17]
  - name: priority road
    classes: [12]
  - name: give way
    classes: [13]
