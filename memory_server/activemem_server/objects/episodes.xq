(: One page of episodes. An empty string asks for no filter; `$planes` is ids with spaces between. :)
declare variable $type external;
declare variable $anchor external;
declare variable $by-place external;
declare variable $planes external;
declare variable $newest external;
declare variable $cursor external;
declare variable $limit external;

let $plane-ids := tokenize($planes)
let $oldest-first :=
  for $episode in $memory/episode
  where $type = '' or string($episode/@type) = $type
  where $anchor = '' or string($episode/@anchor) = $anchor
  where not($by-place) or $episode/(origin | destination)/@plane = $plane-ids
  let $key := concat($episode/@m:time, ' ', $episode/@label, ' ', $episode/@m:id)
  where $cursor = '' or (if ($newest) then $key lt $cursor else $key gt $cursor)
  order by $key
  return $episode
return subsequence(if ($newest) then reverse($oldest-first) else $oldest-first, 1, $limit)
